"""Loops over arrays that grow whole ensembles."""
