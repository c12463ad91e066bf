"""Fetching local models. Everything that imports this needs the `local` extra."""

from typing import NamedTuple

from spantrial_evalrules.errors import InvalidInput, Unavailable

try:
    import onnxruntime  # type: ignore[import-untyped]
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import CompiledTokenizer, Tokenizer, Truncation
except ImportError as error:
    raise InvalidInput(
        "A local model needs spantrial's `local` extra: pip install '.[local]' in its folder."
    ) from error

__all__ = ["Repository", "load_file", "onnxruntime"]


class Repository(NamedTuple):
    name: str
    revision: str  # pinned, since our weights were fitted to this revision's output

    def file(self, name: str) -> str:
        try:
            return hf_hub_download(self.name, name, revision=self.revision)
        except OSError as error:
            raise Unavailable(
                f"Cannot download {self.name}; go online once, or set HF_HOME to a cache that has it."
            ) from error

    def tokenizer(self, max_tokens: int) -> CompiledTokenizer:
        tokenizer = Tokenizer.from_file(self.file("tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(max_length=max_tokens), None
        return tokenizer.compile()
