#!/bin/sh
# Installs a wheel, then the repository by its git URL, each in a new environment, and uses it in an empty folder.
set -eu
root=$(pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH PLURALIGN_DATA
.venv/bin/pip wheel --quiet --no-deps --wheel-dir "$scratch" .

for source in "$scratch"/pluralign-*.whl "git+file://$root"; do
    place=$(mktemp -d -p "$scratch")
    .venv/bin/python -m venv "$place/env"
    "$place/env/bin/pip" install --quiet --no-compile --constraint "$root/constraints.txt" "$source"
    mkdir "$place/empty"
    (
        cd "$place/empty"
        export PATH="$place/env/bin:$PATH" PLURALIGN_CACHE="$place/cache"
        pluralign run tour --profile "${PROFILE:-smoke}"
        echo 'question;option;group;count' > mine.csv
        for k in $(seq 12); do
            printf 'Rule %s?;%s;%s;%s\n' "$k" Yes old "$((k * 7 % 30 + 5))" "$k" No old 20 "$k" Yes young 25 "$k" No young "$((k * 5 % 30 + 5))" >> mine.csv
        done
        pluralign run audit --profile "${PROFILE:-smoke}" -p data mine.csv -p stereotypes '[]' -p pairs '[]'
        pluralign copy audit
        pluralign run audit.ipynb --profile "${PROFILE:-smoke}" -p data mine.csv -p stereotypes '[]' -p pairs '[]'
    )
    rm -rf "$place"
done
echo "Both installations work."
