package convd_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"convd"
)

func Example() {
	ctx := context.Background()
	client, err := convd.NewClient(address)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	difference := convd.NewTensor([]float32{-1, 1}, 1, 1, 1, 2)
	edges, err := client.Conv(ctx, difference, convd.ConvOptions{Activation: convd.ReLU()})
	if err != nil {
		log.Fatal(err)
	}
	y, err := edges.Run(ctx, convd.NewTensor([]float32{0, 0, 5, 5, 1}, 1, 1, 1, 5))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(convd.Values[float32](y))
	// Output: [0 5 0 0] <nil>
}

func ExampleModel_Map() {
	ctx := context.Background()
	client, _ := convd.NewClient(address)
	defer client.Close()
	double, _ := client.Conv(ctx, convd.NewTensor([]float32{2}, 1, 1, 1, 1), convd.ConvOptions{})

	frames := []convd.Tensor{
		convd.NewTensor([]float32{1, 2}, 1, 1, 1, 2),
		convd.NewTensor([]float32{3, 4}, 1, 1, 1, 2),
	}
	for y, err := range double.Map(ctx, slices.Values(frames), 32) {
		if err != nil {
			log.Fatal(err)
		}
		values, _ := convd.Values[float32](y)
		fmt.Println(values)
	}
	// Output:
	// [2 4]
	// [6 8]
}

func ExampleError() {
	client, _ := convd.NewClient(address)
	defer client.Close()

	_, err := client.Model(context.Background(), "absent")
	var failure *convd.Error
	if errors.As(err, &failure) && errors.Is(err, convd.ErrNotFound) {
		fmt.Println(failure.Message)
	}
	// Output: no model has the name "absent"
}
