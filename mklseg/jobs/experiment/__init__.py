"""`experiment`: from labelled images to an estimate, a final model and a report, in parts that can be resumed."""
