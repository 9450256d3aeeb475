"""Judge counterfactuals on any labelled data. A model, a trivial editor and the truth take the same path."""
