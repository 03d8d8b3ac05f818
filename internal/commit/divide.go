package commit

import "slices"

// divide splits a group of several jobs and sees each part through on its own.
// Where it can, it keeps apart only jobs that do not rest on each other, so
// that no part waits for another.
func (e *Engine) divide(t *trouble, culprit *Job) {
	families := e.families(t.jobs)
	var parts [][]*Job
	switch at := slices.IndexFunc(families, func(family []*Job) bool { return slices.Contains(family, culprit) }); {
	case len(families) > 1 && at >= 0:
		parts = [][]*Job{families[at], slices.Concat(slices.Concat(families[:at], families[at+1:])...)}
	case len(families) > 1:
		half := len(families) / 2
		parts = [][]*Job{slices.Concat(families[:half]...), slices.Concat(families[half:]...)}
	case at >= 0:
		i := slices.Index(t.jobs, culprit)
		parts = [][]*Job{t.jobs[:i], t.jobs[i : i+1], t.jobs[i+1:]}
	default:
		half := len(t.jobs) / 2
		parts = [][]*Job{t.jobs[:half], t.jobs[half:]}
	}
	for _, part := range parts {
		if len(part) > 0 {
			e.aside(&trouble{jobs: part, doubts: t.doubts, blocked: t.blocked, patience: t.patience})
		}
	}
}

// families sorts jobs, in order, into sets that are linked by resting on each other.
func (e *Engine) families(jobs []*Job) [][]*Job {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	link := make(map[*Job]*Job, len(jobs))
	head := func(job *Job) *Job {
		for link[job] != job {
			job = link[job]
		}
		return job
	}
	for _, job := range jobs {
		link[job] = job
		for _, earlier := range job.after {
			if link[earlier] != nil {
				link[head(job)] = head(earlier)
			}
		}
	}
	var families [][]*Job
	place := map[*Job]int{}
	for _, job := range jobs {
		i, known := place[head(job)]
		if !known {
			i, families = len(families), append(families, nil)
			place[head(job)] = i
		}
		families[i] = append(families[i], job)
	}
	return families
}

// outsiders are the pending jobs that these rest on and that are not among them.
func (e *Engine) outsiders(jobs []*Job) []*Job {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	e.queue.groups++
	var outside []*Job
	for _, job := range jobs {
		job.group = e.queue.groups
		for _, earlier := range job.after {
			if earlier.Pending() && earlier.group != e.queue.groups {
				outside = append(outside, earlier)
			}
		}
	}
	return outside
}

// soleEntry reports whether dividing the jobs could free none of them, and the entry they share.
func soleEntry(jobs []*Job) (entry string, single bool) {
	for _, job := range jobs {
		if len(job.Changes) != 1 || entry != "" && job.Changes[0].After.ID != entry {
			return "", len(jobs) == 1
		}
		entry = job.Changes[0].After.ID
	}
	return entry, true
}
