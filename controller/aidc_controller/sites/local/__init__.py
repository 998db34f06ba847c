"""A site process's side: it follows its Intent, drives its switches, and reports."""
