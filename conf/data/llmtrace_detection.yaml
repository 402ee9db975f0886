# LLMTrace: human, ai and mixed texts with character intervals, in English and Russian.
path: iitolstykh/LLMTrace_detection
invalid: skip
