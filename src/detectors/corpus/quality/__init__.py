"""How far a corpus's machine texts are from its human ones, by the measures of LLMTrace."""
