# LLMTrace: human against ai, in English and Russian.
path: iitolstykh/LLMTrace_classification
invalid: skip
