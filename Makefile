# The project's public git address, or a wheel's URL. `make stamp` writes it into the notebooks.
REPOSITORY :=
PYTHON ?= python3
BIN := .venv/bin
# Each test process takes one core; more threads would only wait for each other.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: report lab test slow bench docs outputs images site stamp colab binder

report: .venv/.base
	$(BIN)/adversarium report $(ARGS)

lab: .venv/.lab
	$(BIN)/adversarium lab $(ARGS)

test: .venv/.dev .venv/.colab-widgets
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(ONE_THREAD) $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)
	PYTHONPATH=$(CURDIR)/.venv/colab-widgets $(BIN)/python -m pytest tests/display/test_widgets.py

# Runs over several seeds and false-alarm rates, which take too long for every change.
slow: .venv/.dev
	$(ONE_THREAD) $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m slow $(ARGS)

bench: .venv/.dev .venv/.peers
	PYTHONPATH=$(CURDIR)/.venv/peers $(BIN)/python tests/benchmarks/run.py $(ARGS)

docs: .venv/.dev
	$(BIN)/python docs/generate.py

outputs: .venv/.dev
	$(BIN)/python -m adversarium.recipes.lessons $(ARGS)

images: .venv/.dev
	$(BIN)/python images/threats.py
	$(BIN)/python images/prerequisites.py
	SCREENSHOTS=$(CURDIR)/images $(BIN)/python -m pytest tests/browser -k readme

site: .venv/.lab
	$(BIN)/adversarium site $(ARGS)

stamp: .venv/.base
	$(BIN)/adversarium stamp '$(REPOSITORY)'

colab:
	tests/platforms/colab.sh $(ARGS)

binder:
	tests/platforms/binder.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.lab: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[lab,tensorflow]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dask,dev,formats,hub,lab,tensorflow]'
	touch $@

# Colab's ipywidgets, kept beside the current one so that the widget tests run on both.
.venv/.colab-widgets: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/colab-widgets \
		ipywidgets==7.7.1 ipython_genutils==0.2.0
	touch $@

# Two of the benchmarks' peers. Their attacks need few of their requirements, such as torchvision.
.venv/.peers: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/peers \
		adv-lib==0.2.8 sacroml==2.0.1 dictdiffer dill fpdf multiprocess pypdf
	touch $@
