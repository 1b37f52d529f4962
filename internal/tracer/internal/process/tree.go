package process

import "slices"

// descend lists root and all below it, parents first. It uses children up, so that a PID which was
// given out again during the listing makes no cycle.
func descend(root int, children map[int][]int) []int {
	tree := []int{root}
	for i := 0; i < len(tree); i++ {
		slices.Sort(children[tree[i]])
		tree = append(tree, children[tree[i]]...)
		delete(children, tree[i])
	}
	return tree
}
