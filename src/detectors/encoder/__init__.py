"""Any Hugging Face text model as the shared encoder."""
