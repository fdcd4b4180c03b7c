"""From a table as people keep it to a tuned model and a verdict. The command is built on this."""
