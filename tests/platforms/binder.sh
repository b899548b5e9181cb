#!/usr/bin/env bash
# Runs binder/'s steps in a new conda environment, and measures each lesson there. Binder allows 2 GB.
set -euo pipefail
cd "$(dirname "$0")/../.."
home=$PWD/.venv/binder

[[ -d $home ]] || micromamba create --quiet --yes --prefix "$home" --file binder/environment.yml
export PATH=$home/bin:$PATH OMP_NUM_THREADS=1 # Binder gives one CPU
binder/postBuild
python -c 'import torch; assert torch.version.cuda is None, "this PyTorch is no CPU build"'
python tests/benchmarks/footprint.py
