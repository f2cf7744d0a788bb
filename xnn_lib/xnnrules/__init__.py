"""XNNRules: a short list of weighted rules, distilled from XNNTab's network."""
