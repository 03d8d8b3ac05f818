package manifest

// MongoDBs returns each URL that [Context.MongoDB] may return, by what it is
// stated for: a component, a namespace, or "." for everyone else.
func (c *Context) MongoDBs() map[string]string {
	if c == nil {
		return nil
	}
	urls := map[string]string{}
	for key := range c.mongodb {
		if url, ok := c.MongoDB(key); ok {
			urls[key] = url
		}
	}
	return urls
}
