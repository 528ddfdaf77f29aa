#!/bin/sh
# Uploads a file of bars, trains a model on it, and asks the three routes. Needs curl 7.76.
#
#   examples/walkthrough.sh FILE [NAME]
#
# NAME is for both the dataset, which is replaced, and the model, which gets a new version.
# BARLENS_URL names the service, and BARLENS_API_KEY is its key if it has one.
set -eu

file=${1:?"usage: $0 FILE [NAME]"}
name=${2:-walkthrough}
url=${BARLENS_URL:-http://127.0.0.1:8000}

# Takes a path and curl's options. The key goes through stdin, where `ps` cannot show it.
call() {
    path=$1
    shift
    echo "# $path" >&2
    printf 'X-API-Key: %s\n' "${BARLENS_API_KEY:-}" |
        curl --silent --show-error --fail-with-body --globoff --header @- \
            --write-out '\n' "$@" "${url%/}$path"
}

call "/datasets/$name" --upload-file "$file"

# On bars, a perceptron model selects features and clusters them too, so it answers every route.
call "/models?wait=86400" \
    --data "{\"name\": \"$name\", \"kind\": \"perceptron\", \"dataset\": \"$name\"}"

call "/weights?model=$name"
call "/softmax?model=$name&dataset=$name&latest=true"

# A signal comes with the trade to make (`stop`, `target`, `exit_after`), or is withheld (`doubt`).
status=0
forecast=$(call "/probability?model=$name&dataset=$name&latest=true") || status=$?
printf '%s\n' "$forecast"
[ "$status" -eq 0 ] || exit "$status"
case $forecast in
    *'"proven":true'*) echo "# Proven: the held-out trades clearly made money after costs." >&2 ;;
    *) echo "# Not proven: do not trade on this signal. The model's verdict says why." >&2 ;;
esac
