"""XNNTab (Elhadri, Schlötterer and Seifert 2025): an MLP explained by a sparse autoencoder."""
