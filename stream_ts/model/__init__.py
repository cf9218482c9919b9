"""An experiment at one moment, as it is published: to report on and to choose from."""
