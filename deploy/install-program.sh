#!/bin/sh
# Makes a virtual environment with one program, and only the packages that it imports.
# Run it from the top of the checkout, with uv and python3 on PATH.
set -eu

case "${1-}:$#" in
    istiod:2) requirement='.[istiod,pkcs11]' unused='typer dnspython ifaddr' other=agent ;;
    sidecar:2) requirement=. unused=typer other=istiod ;;
    *) echo "usage: $0 istiod|sidecar FOLDER" >&2; exit 2 ;;
esac
folder=$2

uv venv --quiet --no-project --python python3 "$folder"
printf '%s\n' $unused | uv pip install --quiet --python "$folder/bin/python" --excludes - \
    --only-binary :all: --no-binary meshpass --constraints requirements-dev.txt "$requirement"

packages=$(echo "$folder"/lib/python*/site-packages)
rm -r "$packages/meshpass_cli" "$packages/meshpass_$other" \
    "$folder/bin/meshpass" "$folder/bin/meshpass-$other"

# A read-only container would otherwise compile every module at every start.
"$folder/bin/python" -m compileall -q -j 0 --invalidation-mode unchecked-hash "$packages"
