"""A budgeted one-class SVM that is kept solved after every record."""
