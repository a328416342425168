"""One reader for each format. It gives `Records`, and is registered in `scan.exports.FORMATS`."""
