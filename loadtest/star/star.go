// Package star generates a retailer's star schema: its SQL, its data as CSV files,
// and the load plans that load them. The same scale always gives the same bytes.
package star

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// Schema creates the tables, empty.
//
//go:embed schema.sql
var Schema string

// The files that Write puts beside the data.
const (
	SchemaFile  = "schema.sql"
	LoadPlan    = "load.toml"    // loads every table
	RefreshPlan = "refresh.toml" // loads fact_stock again
)

// The range of scales. Scale 1 is a million sales, about 40 MB of CSV.
const (
	MinScale = 0.001
	MaxScale = 1000
)

const (
	year     = 2025
	days     = 365
	stores   = 100
	products = 1000
)

var (
	regions    = []string{"North", "South", "East", "West", "Central"}
	categories = []string{"Books", "Clothing", "Electronics", "Food", "Garden", "Music", "Sports", "Toys"}
	segments   = []string{"Consumer", "Business", "Education", "Government"}
)

// CheckScale says what is wrong with a scale, if anything.
func CheckScale(scale float64) error {
	if !(scale >= MinScale && scale <= MaxScale) {
		return fmt.Errorf("the scale must be from %v to %v (millions of sales)", MinScale, MaxScale)
	}
	return nil
}

// Sales is the number of rows in fact_sales at a scale.
func Sales(scale float64) int { return int(scale*1e6 + 0.5) }

// Write generates the files in dir. It overwrites none. The load plans name target as their target.
func Write(ctx context.Context, dir string, scale float64, target string) error {
	if err := CheckScale(scale); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	g := generator{ctx: ctx, dir: dir, sales: Sales(scale), random: rand.New(rand.NewPCG(year, 0))}
	g.text(SchemaFile, Schema)
	g.text(LoadPlan, fmt.Sprintf(planHead, "star", target)+dimensionPlan+factPlan("fact_sales")+factPlan("fact_stock"))
	g.text(RefreshPlan, fmt.Sprintf(planHead, "star-refresh", target)+factPlan("fact_stock"))
	g.dimensions()
	g.facts()
	return g.err
}

const planHead = "name = %q\ntarget = %q\nparallel = 2\n"

const dimensionPlan = `
[[dimensions]]
table = "dim_date"
files = "dim_date.csv"

[[dimensions]]
table = "dim_store"
files = "dim_store.csv"

[[dimensions]]
table = "dim_product"
files = "dim_product.csv"

[[dimensions]]
table = "dim_customer"
files = "dim_customer.csv"
`

func factPlan(table string) string {
	return fmt.Sprintf("\n[[facts]]\ntable = %q\nfiles = \"%[1]s-*.csv\"\nmode = \"replace\"\npartition_interval = \"month\"\n", table)
}

// generator writes files until the first error.
type generator struct {
	ctx    context.Context
	dir    string
	sales  int
	random *rand.Rand
	err    error
}

func (g *generator) file(name string, write func(*bufio.Writer)) {
	if g.err == nil {
		g.err = g.ctx.Err()
	}
	if g.err != nil {
		return
	}
	f, err := os.OpenFile(filepath.Join(g.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%w; name a new folder, or empty this one", err)
	}
	if err != nil {
		g.err = err
		return
	}
	w := bufio.NewWriterSize(f, 1<<16)
	write(w)
	g.err = errors.Join(w.Flush(), f.Close())
}

func (g *generator) text(name, text string) {
	g.file(name, func(w *bufio.Writer) { fmt.Fprint(w, text) })
}

// table writes a dimension whose keys run from 1 to rows.
func (g *generator) table(name, header string, rows int, row func(key int) string) {
	g.file(name+".csv", func(w *bufio.Writer) {
		fmt.Fprintln(w, header)
		for key := 1; key <= rows; key++ {
			fmt.Fprintln(w, row(key))
		}
	})
}

func (g *generator) customers() int { return max(100, g.sales/50) }

func date(dayOfYear int) time.Time {
	return time.Date(year, time.January, dayOfYear, 0, 0, 0, 0, time.UTC)
}

// cents is a product's list price.
func cents(product int) int { return 199 + product*7919%20000 }

func (g *generator) dimensions() {
	g.table("dim_date", "day,month,quarter,weekday", days, func(key int) string {
		d := date(key)
		return fmt.Sprintf("%s,%d,%d,%s", d.Format(time.DateOnly), d.Month(), (d.Month()+2)/3, d.Weekday())
	})
	g.table("dim_store", "store_key,name,region", stores, func(key int) string {
		return fmt.Sprintf("%d,Store %[1]d,%s", key, regions[key%len(regions)])
	})
	g.table("dim_product", "product_key,name,category,list_price", products, func(key int) string {
		return fmt.Sprintf("%d,Product %[1]d,%s,%s", key, categories[key%len(categories)], appendHundredths(nil, cents(key)))
	})
	g.table("dim_customer", "customer_key,name,segment", g.customers(), func(key int) string {
		return fmt.Sprintf("%d,Customer %[1]d,%s", key, segments[g.random.IntN(len(segments))])
	})
}
