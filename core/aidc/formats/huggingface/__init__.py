"""A Hugging Face ``config.json`` as a model's shape."""

from collections.abc import Iterator

from aidc import fields, schema
from aidc.errors import InputError, few
from aidc.formats.document import Document
from aidc.formats.huggingface.config import Config
from aidc.formats.huggingface.families import FAMILIES
from aidc.models import Shape

_TEXT_PARTS = ("text_config", "llm_config", "language_config")


def read_config(document: Document) -> tuple[Shape, list[str]]:
    """The shape, and notes on what it leaves out. Of a multimodal model, the language model."""
    with document.located():
        if not isinstance(document.data, dict):
            raise InputError.at(cause="expected a Hugging Face config.json")
        config = outer = Config(document.data)
        if key := next((k for k in _TEXT_PARTS if isinstance(outer.data.get(k), dict)), None):
            config = Config(outer.data[key], (key,))
        family = FAMILIES[_family_name(config, outer)]
        config.defaults = family.defaults
        shape = family.shape(config)
        for source in (outer, config):
            if source.data.get(key := "tie_word_embeddings") is not None:
                shape["tied_embeddings"] = source.flag(key)
        return schema.read(Shape, shape | dict(family.fixed)), list(_notes(config, outer))


def _family_name(config: Config, outer: Config) -> str:
    name = config.read("model_type", fields.text) or outer.read("model_type", fields.text)
    if name is None:
        raise InputError.at(cause="'model_type' is missing")
    # Families are not alike for having similar names, so no nearest one is suggested.
    for known in (word := schema.spelling(name), f"{word}_text"):
        if known in FAMILIES:
            return known
    cause = (
        f"unknown model family {name!r:.60}. In place of the job's 'model', write its shape, such"
        " as shape: {layers: 32, hidden: 4096, heads: 32, ffn: 14336, vocabulary: 128256}."
        " docs/models.md has the other keys, and lists the known families"
    )
    raise InputError.at(*config.path, "model_type", cause=cause)


def _notes(config: Config, outer: Config) -> Iterator[str]:
    if config is not outer or "vision_config" in outer.data:
        yield "Of this multimodal model, only the language model is counted."
    if any(
        config.optional(key, least=0)
        for key in ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules")
    ):
        yield "The model's multi-token prediction layers are left out."
    if unread := config.unread():
        yield f"These keys of the model's config are not modelled: {few(unread, most=20)}."
