package degrade_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/adaptived/adaptived/degrade"
)

func Example() {
	bound, err := degrade.NewBound(100)
	if err != nil {
		log.Fatal(err)
	}
	bestsellers := degrade.Value([]string{"tea", "coffee"})

	fmt.Println(degrade.Run(context.Background(), bound, bestsellers, errors.New("overloaded")))
	// Output: [tea coffee] <nil>
}
