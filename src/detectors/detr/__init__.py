"""A one-dimensional DN-DAB-DETR. It sees sequences of vectors and intervals in [0, 1], never text."""
