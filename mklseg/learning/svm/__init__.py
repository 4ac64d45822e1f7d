"""The SVM dual and its solvers."""
