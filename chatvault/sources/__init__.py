"""The formats that can be read. Each decodes its files into the model, and knows nothing of the index."""
