"""Other ways to train, written with plain torch, transformers and peft. They share our rows and token ids."""
