# Both LLMTrace datasets. data.path=DIR reads DIR/classify and DIR/detect instead.
path: null
invalid: skip
datasets:
  classify:
    path: iitolstykh/LLMTrace_classification
    weight: 1.0
  detect:
    path: iitolstykh/LLMTrace_detection
    weight: 1.0
