"""How often verdicts are right, with real causes in front of an emulated GPU."""
