"""Making, deriving, merging and retraining parts, by what each part declares."""
