package config

import (
	"slices"
	"strconv"
	"strings"
)

// Suggest returns the fix for a word that is not among the known ones: the
// nearest of them if a few are near, and otherwise the choices.
func Suggest(word string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	word = strings.ToLower(word)
	choices := slices.Sorted(slices.Values(known))
	var best []string
	bestDistance := min(len(word)/3+1, 3, len(word)-1)
	for _, candidate := range choices {
		d := distance(word, strings.ToLower(candidate))
		if d < bestDistance {
			best, bestDistance = nil, d
		}
		if d == bestDistance {
			best = append(best, strconv.Quote(candidate))
		}
	}
	if len(best) > 0 && len(best) <= 3 {
		return "did you mean " + strings.Join(best, " or ") + "?"
	}
	const most = 20
	if len(choices) > most {
		choices = append(choices[:most], "...")
	}
	return "use one of: " + strings.Join(choices, ", ")
}

// distance counts the insertions, deletions, changes and swaps that turn a into
// b. Words too long to be typed are simply far apart.
func distance(a, b string) int {
	const longest = 64
	if len(a) > longest || len(b) > longest {
		return longest
	}
	var d [longest + 1][longest + 1]int
	for i := range len(a) + 1 {
		for j := range len(b) + 1 {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], d[i-2][j-2]+1)
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
