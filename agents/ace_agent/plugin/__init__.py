"""Where pickles of release 569a0bb look for `AcePlugin`."""
