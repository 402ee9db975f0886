"""Loading the extra models that a user names for an attack or a baseline."""

from typing import Any

from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMaskedLM, AutoModelForSeq2SeqLM, AutoTokenizer

from detectors.errors import InputError
from detectors.precision import Precision, default_device
from detectors.text.cleaning import clean

WINDOW_TOKENS = 512


def load_language_model(name: str, masked: bool = False) -> tuple[Any, Any]:
    """The tokenizer and the model, on the GPU if there is one."""
    device = default_device()
    try:
        generative = (
            AutoModelForSeq2SeqLM if AutoConfig.from_pretrained(name).is_encoder_decoder else AutoModelForCausalLM
        )
        loader: Any = AutoModelForMaskedLM if masked else generative
        model = loader.from_pretrained(name, dtype=Precision.choose("auto", device).eval_dtype, use_kernels=False)
        return AutoTokenizer.from_pretrained(name), model.to(device).eval()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the language model '{name}': {str(error).splitlines()[0]}") from None


def window_tokens(model: Any) -> int:
    # RoBERTa reserves two positions.
    return min(WINDOW_TOKENS, getattr(model.config, "max_position_embeddings", WINDOW_TOKENS + 2) - 2)


def tokenizable(text: str) -> str:
    """The text as it stands, but safe for a tokenizer. Offsets hold."""
    return clean(text, undisguise=False).text
