"""Files, errors, downloads and progress reports: what every other package builds on."""
