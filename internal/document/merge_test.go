package document_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

var (
	bareName = regexp.MustCompile(`([{,])(\w+):`)
	typed    = regexp.MustCompile(`(Decimal|Long|oid|date)\(([^)]*)\)`)
	unknownX = regexp.MustCompile(`,x:\w+`)
)

// parse reads Extended JSON with bare names, single quotes and short forms such as Decimal(1.5).
func parse(t testing.TB, text string) (doc bson.Raw) {
	t.Helper()
	text = regexp.MustCompile(`'`).ReplaceAllString(bareName.ReplaceAllString(text, `$1"$2":`), `"`)
	text = typed.ReplaceAllStringFunc(text, func(form string) string {
		parts := typed.FindStringSubmatch(form)
		key := map[string]string{"Decimal": "numberDecimal", "Long": "numberLong", "oid": "oid", "date": "date"}[parts[1]]
		return `{"$` + key + `":"` + parts[2] + `"}`
	})
	require.NoError(t, bson.UnmarshalExtJSON([]byte(text), false, &doc), text)
	return doc
}

// mergeWithoutX merges for a Go type that knows every field but x.
func mergeWithoutX(t *testing.T, stored, after string) (bson.Raw, error) {
	return document.Merge(parse(t, stored), parse(t, unknownX.ReplaceAllString(stored, "")), parse(t, unknownX.ReplaceAllString(after, "")), nil)
}

func TestUnknownFieldsFollowTheirDocument(t *testing.T) {
	for name, c := range map[string][2]string{
		"a field set, one removed":    {`{a:1,x:1,b:1}`, `{a:2,x:1}`},
		"a field's document edited":   {`{o:{k:'a',n:1,x:1}}`, `{o:{k:'b',n:2,x:1}}`},
		"two fields edited":           {`{a:{n:1,x:1},b:{n:5,x:2}}`, `{a:{n:2,x:1},b:{n:4,x:2}}`},
		"an edit equals a neighbour":  {`{a:{s:'new',x:1},b:{s:'paid',x:2},l:[1]}`, `{a:{s:'paid',x:1},b:{s:'paid',x:2},l:[]}`},
		"another id in a field":       {`{o:{id:'a',x:1}}`, `{o:{id:'b'}}`},
		"an id is given":              {`{o:{id:'',k:'a',x:1}}`, `{o:{id:'b',k:'a',x:1}}`},
		"moved to another list":       {`{p:[{id:'h',n:1,x:1}],s:[]}`, `{p:[],s:[{id:'h',n:2,x:1}]}`},
		"moved to a new list":         {`{p:[{k:'a',x:1},{k:'b',x:2}]}`, `{p:[{k:'b',x:2}],s:[{k:'a',x:1}]}`},
		"moved, its number edited":    {`{p:[{k:'a',n:1,x:1}],s:[]}`, `{p:[],s:[{k:'a',n:2,x:1}]}`},
		"moved up from deep inside":   {`{q:{s:'a',l:[{id:'h',x:1}]},c:{id:'g',x:2}}`, `{q:{s:'b',l:[]},c:{id:'h',x:1}}`},
		"moved into a new document":   {`{l:[{k:'a',x:1}]}`, `{l:[],box:{s:'b',line:{k:'a',x:1}}}`},
		"lists swapped":               {`{a:[{k:'a',x:1}],b:[{k:'b',x:2}]}`, `{a:[{k:'b',x:2}],b:[{k:'a',x:1}]}`},
		"copied with its id":          {`{c:{id:'a',n:1,x:1},l:[]}`, `{c:{id:'a',n:2,x:1},l:[{id:'a',n:1,x:1}]}`},
		"current becomes previous":    {`{p:{k:'a',x:1},c:{k:'b',x:2}}`, `{p:{k:'b',x:2},c:{k:'c'}}`},
		"the same, with no previous":  {`{p:null,c:{n:1,x:2}}`, `{p:{n:1,x:2},c:{n:5}}`},
		"line 2 is not payment 2":     {`{l:[{id:2,k:'a',x:1}],p:[]}`, `{l:[],p:[{id:2,n:5}]}`},
		"a quantity":                  {`{l:[{k:'a',n:1,x:1}]}`, `{l:[{k:'a',n:2,x:1}]}`},
		"a quantity, numeric keys":    {`{l:[{k:1,n:1,x:1},{k:2,n:1,x:2}]}`, `{l:[{k:2,n:5,x:2}]}`},
		"a quantity of a repeat":      {`{l:[{k:'a',n:1,x:1},{k:'b',n:1,x:2},{k:'b',n:2,x:3}]}`, `{l:[{k:'a',n:1,x:1},{k:'b',n:1,x:2},{k:'b',n:7,x:3}]}`},
		"a status":                    {`{l:[{k:'a',s:'new',x:1},{k:'b',s:'new',x:2}]}`, `{l:[{k:'a',s:'new',x:1},{k:'b',s:'paid',x:2}]}`},
		"all edited, one added":       {`{l:[{k:'a',n:1,x:1},{k:'b',n:2,x:2}]}`, `{l:[{k:'a',n:2,x:1},{k:'b',n:3,x:2},{k:'c',n:1}]}`},
		"one removed, next edited":    {`{l:[{k:'a',n:1,x:1},{k:'b',n:1,x:2}]}`, `{l:[{k:'b',n:2,x:2}]}`},
		"a queue":                     {`{l:[{k:'a',x:1},{k:'b',x:2}]}`, `{l:[{k:'b',x:2},{k:'c'}]}`},
		"reversed, cut and added to":  {`{l:[{k:'a',x:1},{k:'b',x:2},{k:'c',x:3}]}`, `{l:[{k:'d'},{k:'c',x:3},{k:'b',x:2}]}`},
		"reversed":                    {`{l:[{n:1,x:1},{n:2,x:2}]}`, `{l:[{n:2,x:2},{n:1,x:1}]}`},
		"an equal line is a new line": {`{l:[{k:'a',x:1}]}`, `{l:[{k:'a',x:1},{k:'a'}]}`},
		"another id in a list":        {`{l:[{id:1,x:1}]}`, `{l:[{id:2}]}`},
		"a nested key":                {`{l:[{p:{k:'a',x:3},n:1,x:1},{p:{k:'b'},n:1,x:2}]}`, `{l:[{p:{k:'a',x:3},n:2,x:1}]}`},
		"lists in lists":              {`{l:[[{k:'a',n:1,x:1}]]}`, `{l:[[{k:'a',n:2,x:1}]]}`},
		"a null is nothing to lose":   {`{l:[{k:'a',x:null}]}`, `{l:[{k:'b',x:null}]}`},
	} {
		got, err := mergeWithoutX(t, c[0], c[1])
		require.NoError(t, err, name)
		require.Equal(t, parse(t, c[1]).String(), got.String(), name)
	}
}

func TestAnUnknownFieldThatCannotBePlacedIsNamed(t *testing.T) {
	for name, c := range map[string][3]string{
		"replaced or renamed":        {`{l:[{k:'tea',n:1},{k:'cup',n:1,x:1}]}`, `{l:[{k:'tea',n:1},{k:'kettle',n:1}]}`, "l.1.x"},
		"the same, in one currency":  {`{l:[{k:'cup',c:'EUR',x:1}]}`, `{l:[{k:'kettle',c:'EUR'}]}`, "l.0.x"},
		"the same, numeric keys":     {`{l:[{k:1,c:'EUR',x:1},{k:2,c:'EUR',x:2}]}`, `{l:[{k:1,c:'EUR'},{k:3,c:'EUR'}]}`, "l.1.x"},
		"a queue, or all raised":     {`{l:[{n:1,x:1},{n:2,x:2}]}`, `{l:[{n:2},{n:3}]}`, "l.0.x"},
		"one of two equal ones":      {`{l:[{k:'a',x:1},{k:'a',x:2}]}`, `{l:[{k:'a'}]}`, "l.1.x"},
		"a swap, or a transfer":      {`{a:{n:9,x:1},b:{n:1,x:2}}`, `{a:{n:1},b:{n:9}}`, "b.x"},
		"moved and edited":           {`{p:[{k:'a',s:'new',x:1}],s:[]}`, `{p:[],s:[{k:'a',s:'paid'}]}`, "p.0.x"},
		"ended, moved and succeeded": {`{p:null,c:{k:'a',s:'on',x:1}}`, `{p:{k:'a',s:'off'},c:{k:'b',s:'on'}}`, "c.x"},
		"the same, over another":     {`{p:{k:'z',s:'off',x:1},c:{k:'a',s:'on'}}`, `{p:{k:'a',s:'off'},c:{k:'b',s:'on'}}`, "p.x"},
		"copied, then edited":        {`{c:{k:'a',n:1,x:1},l:[]}`, `{c:{k:'a',n:2},l:[{k:'a',n:1}]}`, "c.x"},
		"a copy, or equal by chance": {`{a:{k:'a',s:'b',x:1},b:{k:'c',s:'d'}}`, `{a:{k:'a',s:'b'},b:{k:'a',s:'b'}}`, "a.x"},
		"deep inside an element":     {`{l:[{k:'a',p:{n:1,x:1}}]}`, `{l:[{k:'b',p:{n:2}}]}`, "l.0.p.x"},
	} {
		_, err := mergeWithoutX(t, c[0], c[1])
		require.ErrorContains(t, err, `field "`+c[2]+`"`, name)
		require.ErrorContains(t, err, "declare it", name)
	}
}

func TestRestoreChangesNoType(t *testing.T) {
	got, err := document.Restore(parse(t, `{a:1050,b:null}`), parse(t, `{a:1050}`), parse(t, `{a:11.0}`))
	require.NoError(t, err)
	require.Equal(t, parse(t, `{a:11.0,b:null}`).String(), got.String())
}

func TestValuesKeepTheirStoredTypes(t *testing.T) {
	const a, b = "65f000000000000000000001", "65f000000000000000000002"
	const uuid1, uuid2 = "'00000000-0000-0000-0000-000000000001'", "'00000000-0000-0000-0000-000000000002'"
	binary := func(last, subtype string) string {
		return `{'$binary':{'base64':'AAAAAAAAAAAAAAAAAAAAA` + last + `==','subType':'0` + subtype + `'}}`
	}
	// Each case has the stored document, before, after and the result.
	for name, c := range map[string][4]string{
		"left alone":            {`{a:1.0}`, `{a:1,b:0}`, `{a:1,b:0}`, `{a:1.0}`},
		"a struct once empty":   {`{s:{x:1}}`, `{}`, `{s:{a:1}}`, `{s:{x:1,a:1}}`},
		"members in any order":  {`{m:{a:1.0,b:2},l:[{a:1,b:2,x:1}]}`, `{m:{b:2,a:1},l:[{b:2,a:1}]}`, `{m:{a:1,b:2},l:[{a:1,b:2}]}`, `{m:{a:1.0,b:2},l:[{a:1,b:2,x:1}]}`},
		"numbers that fit":      {`{a:1,b:1.0,c:Long(1),d:Decimal(1)}`, `{a:Long(1),b:1,c:1,d:1.0}`, `{a:Long(2),b:2,c:2,d:0.1}`, `{a:2,b:2.0,c:Long(2),d:Decimal(0.1)}`},
		"numbers that do not":   {`{a:1,b:1.0,c:1}`, `{a:Long(1),b:Long(1),c:1.0}`, `{a:Long(3000000000),b:Long(9007199254740993),c:1.5}`, `{a:Long(3000000000),b:Long(9007199254740993),c:1.5}`},
		"decimal text":          {`{a:Decimal(10.10),b:0.5,c:10,d:10}`, `{a:'10.1',b:'0.5',c:'10',d:'10'}`, `{a:'10.3',b:'0.7',c:'11',d:'10.2'}`, `{a:Decimal(10.3),b:0.7,c:11,d:Decimal(10.2)}`},
		"cents shown as euros":  {`{a:1050,b:1050}`, `{a:'10.50',b:10.5}`, `{a:'11',b:11.0}`, `{a:'11',b:11.0}`},
		"an interface retyped":  {`{a:5,b:'5',c:oid(` + a + `)}`, `{a:5,b:'5',c:oid(` + a + `)}`, `{a:'6',b:6,c:'` + b + `'}`, `{a:'6',b:6,c:oid(` + b + `)}`},
		"a UUID":                {`{a:` + binary("Q", "4") + `,b:` + binary("Q", "4") + `}`, `{a:` + uuid1 + `,b:` + binary("Q", "0") + `}`, `{a:` + uuid2 + `,b:` + binary("g", "0") + `}`, `{a:` + binary("g", "4") + `,b:` + binary("g", "4") + `}`},
		"a subtype chosen":      {`{a:` + binary("Q", "0") + `}`, `{a:` + binary("Q", "0") + `}`, `{a:` + binary("g", "4") + `}`, `{a:` + binary("g", "4") + `}`},
		"no longer an ObjectID": {`{a:oid(` + a + `)}`, `{a:'` + a + `'}`, `{a:'nobody'}`, `{a:'nobody'}`},
		"an ObjectID as text":   {`{a:'` + a + `'}`, `{a:oid(` + a + `)}`, `{a:oid(` + b + `)}`, `{a:'` + b + `'}`},
		"a neighbour's type":    {`{l:[oid(` + a + `)]}`, `{l:['` + a + `']}`, `{l:['` + b + `','` + a + `']}`, `{l:[oid(` + b + `),oid(` + a + `)]}`},
		"moved to no neighbour": {`{l:[oid(` + a + `)],m:[]}`, `{l:['` + a + `'],m:[]}`, `{l:[],m:['` + a + `'],o:'` + a + `'}`, `{l:[],m:[oid(` + a + `)],o:oid(` + a + `)}`},
		"a new line's members":  {`{l:[{k:'a',p:Decimal(1.50)}]}`, `{l:[{k:'a',p:'1.5'}]}`, `{l:[{k:'a',p:'1.5'},{k:'7',p:'2'}]}`, `{l:[{k:'a',p:Decimal(1.50)},{k:'7',p:Decimal(2)}]}`},
		"a mixed list shifted":  {`{l:[1,2.0,Long(3)]}`, `{l:[1,2.0,Long(3)]}`, `{l:[2.0,Long(3)]}`, `{l:[2.0,Long(3)]}`},
		"dates":                 {`{a:'2024-03-01T23:30:00.000-05:00',b:Long(1000),c:date(1970-01-01T00:00:01Z)}`, `{a:date(2024-03-02T04:30:00Z),b:date(1970-01-01T00:00:01Z),c:Long(1000)}`, `{a:date(2024-03-03T04:30:00Z),b:date(1970-01-01T00:00:02Z),c:Long(2000)}`, `{a:'2024-03-02T23:30:00.000-05:00',b:Long(2000),c:date(1970-01-01T00:00:02Z)}`},
		"a flag as a number":    {`{a:0}`, `{a:false}`, `{a:true}`, `{a:1}`},
	} {
		got, err := document.Merge(parse(t, c[0]), parse(t, c[1]), parse(t, c[2]), nil)
		require.NoError(t, err, name)
		require.Equal(t, parse(t, c[3]).String(), got.String(), name)
	}

	_, err := document.Merge(parse(t, `{o:{p:Decimal(1)}}`), parse(t, `{o:{p:'1'}}`), parse(t, `{o:{p:'0.12345678901234567890123456789012345'}}`), nil)
	require.ErrorContains(t, err, `field "o.p": it is stored as a number`)
}
