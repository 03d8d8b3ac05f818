package manifest

// ParseContext lets the fuzzer skip the disk.
var ParseContext = parseContext
