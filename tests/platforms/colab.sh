#!/usr/bin/env bash
# Builds an environment with Colab's versions, shows that installing us replaces nothing in it,
# and runs the lessons and widgets there. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
home=.venv/colab
pip=("$home/bin/python" -m pip --disable-pip-version-check)

if [[ ! -f $home/before.txt ]]; then
    "${PYTHON:-python3.13}" -m venv --clear $home
    "${pip[@]}" install --quiet --requirement tests/platforms/colab.txt
    "${pip[@]}" freeze --all >$home/frozen.txt
    mv $home/frozen.txt $home/before.txt
fi
"${pip[@]}" install --quiet .
"${pip[@]}" freeze --all >$home/after.txt
if grep --fixed-strings --line-regexp --invert-match --file $home/after.txt $home/before.txt; then
    echo "Installing Adversarium replaced the packages above." >&2
    exit 1
fi
echo "Installing Adversarium replaced none of $(wc -l <$home/before.txt) packages."

"${pip[@]}" install --quiet --constraint $home/before.txt hypothesis pytest
$home/bin/python -m pytest tests/notebooks tests/display/test_widgets.py "$@"
