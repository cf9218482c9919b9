"""The Faust app that drives one engine for each partition."""
