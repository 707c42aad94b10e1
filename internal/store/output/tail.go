package output

import "slices"

// Tail returns the newest blocks of the attempts whose last blocks are given, in the order of their arrival, until it
// has so many bytes or blocks. cut is set if there are older ones.
func (r *Reader) Tail(last []int64, bytes, most int) (blocks []Block, cut bool, err error) {
	heads := slices.Sorted(slices.Values(last))
	for len(heads) > 0 && bytes > 0 && len(blocks) < most {
		position := heads[len(heads)-1]
		block, length, err := r.header(position)
		if err == nil {
			block.Data, err = r.data(position, length)
		}
		if err != nil {
			return nil, false, err
		}
		if heads = heads[:len(heads)-1]; block.Previous > 0 {
			at, _ := slices.BinarySearch(heads, block.Previous)
			heads = slices.Insert(heads, at, block.Previous)
		}
		if extra := len(block.Data) - bytes; extra > 0 {
			block.Data, cut = block.Data[extra:], true
		}
		blocks, bytes = append(blocks, block), bytes-len(block.Data)
	}
	slices.Reverse(blocks)
	return blocks, cut || len(heads) > 0, nil
}
