package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// MaxHosts is how many hosts the ranges in one URL may stand for.
const MaxHosts = 256

// maxURL bounds the work of expanding a URL's ranges.
const maxURL = 8 << 10

// hostRange finds the first range, such as [0..2], between a URL's credentials and its path.
var hostRange = regexp.MustCompile(`^([^:/]+://(?:[^@/?#]*@)?[^@/?#]*?)\[(\d{1,9})\.\.(\d{1,9})\]([^@/?#]*(?:[/?#].*)?)$`)

// appendHosts appends a URL for each host that the ranges in url stand for. Both
// ends are included, and a start with leading zeros sets the width.
func appendHosts(urls []string, url string) (_ []string, err error) {
	parts := hostRange.FindStringSubmatch(url)
	if parts == nil {
		if len(urls) == MaxHosts {
			return nil, fmt.Errorf("stands for more than %d hosts", MaxHosts)
		}
		return append(urls, url), nil
	}
	first, _ := strconv.Atoi(parts[2])
	last, _ := strconv.Atoi(parts[3])
	if last < first {
		return nil, errors.New("has a range of hosts that ends before it starts")
	}
	for n := first; n <= last && err == nil; n++ {
		urls, err = appendHosts(urls, fmt.Sprintf("%s%0*d%s", parts[1], len(parts[2]), n, parts[4]))
	}
	return urls, err
}
