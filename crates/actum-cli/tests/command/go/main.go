// Checks a checkpoint or a tlog-proof with Go's own transparency-log packages.
package main

import (
	"encoding/base64"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	verifier := must(note.NewVerifier(os.Args[1]))
	signed := string(must(os.ReadFile(os.Args[2])))
	var proof []string
	if strings.HasPrefix(signed, "c2sp.org/tlog-proof@v1\n") {
		head, rest, _ := strings.Cut(signed, "\n\n")
		proof, signed = strings.Split(head, "\n")[1:], rest
	}
	tree := strings.Split(must(note.Open([]byte(signed), note.VerifierList(verifier))).Text, "\n")
	if tree[0] != verifier.Name() {
		log.Fatal("the origin is not the key's name")
	}
	size, root := must(strconv.ParseInt(tree[1], 10, 64)), must(tlog.ParseHash(tree[2]))
	fmt.Println("size", size)
	if proof == nil {
		return
	}
	leaf := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(proof[0], "extra ")))
	index := must(strconv.ParseInt(strings.TrimPrefix(proof[1], "index "), 10, 64))
	var path tlog.RecordProof
	for _, line := range proof[2:] {
		path = append(path, must(tlog.ParseHash(line)))
	}
	must(0, tlog.CheckRecord(path, size, root, index, tlog.RecordHash(leaf)))
	fmt.Println(string(leaf))
}
