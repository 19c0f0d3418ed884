#!/usr/bin/env bash
# Trains a model of the paper's size (30,000 words, embedding 300, GRU 200) for the benchmarks.
# usage: benches/paper-size.sh OUT DEV_TREES TRAIN_TREES...
set -euo pipefail
here=$(dirname "$0")
syngraft=(cargo run --release --manifest-path "$here/../Cargo.toml" --)
[ -z "${SYNGRAFT_BIN:-}" ] || syngraft=("$SYNGRAFT_BIN/syngraft")
"${syngraft[@]}" train --preset vae --config "$here/paper-size.toml" --out "$1" --dev "$2" --trees "${@:3}"
