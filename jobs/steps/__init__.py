"""The four steps of a run: a spec and a reporter in, a result out."""
