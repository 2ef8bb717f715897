#!/bin/sh
# Prints the path of a small model in GGUF. It downloads and converts that first if this script or the
# converter has changed. Usage: model.sh CACHE
set -eu

converter=$(dirname "$0")/to_gguf.py
model=$1/smollm2-$(cat "$0" "$converter" | cksum | cut -d' ' -f1).gguf
if [ ! -e "$model" ]; then
    rm -rf "$1/python" "$1"/smollm2-*
    python3 -m pip install --quiet --target "$1/python" gguf huggingface_hub ml_dtypes safetensors >&2
    PYTHONPATH=$1/python python3 "$converter" HuggingFaceTB/SmolLM2-135M-Instruct "$1/downloads" "$model.part" >&2
    mv "$model.part" "$model"
fi
echo "$model"
