// Calls times one caller of the Go client, for bench/ways.py. It is the same
// program as `wire calls`, which bench/serving/calls.h describes.
//
//	calls ADDRESS REQUESTS_FILE REPLIES_FILE WINDOW SECONDS shared|tcp
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"convd"
	"convd/convdpb"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// callFor returns the time from each reply to the next, and the last output of
// each input.
func callFor(model *convd.Model, inputs []convd.Tensor, window int, length time.Duration) ([]time.Duration, []convd.Tensor) {
	var gaps []time.Duration
	outputs := make([]convd.Tensor, len(inputs))
	start := time.Now()
	last := start
	source := func(yield func(convd.Tensor) bool) {
		for i := 0; (i < len(inputs) || time.Since(start) < length) && yield(inputs[i%len(inputs)]); i++ {
		}
	}
	sink := func(y convd.Tensor, err error) bool {
		check(err)
		outputs[len(gaps)%len(inputs)] = y
		now := time.Now()
		gaps, last = append(gaps, now.Sub(last)), now
		return true
	}
	if window > 0 {
		model.Map(context.Background(), source, window)(sink)
	} else {
		source(func(x convd.Tensor) bool { return sink(model.Run(context.Background(), x)) })
	}
	return gaps, outputs
}

func main() {
	if len(os.Args) != 7 {
		log.Fatal("usage: calls ADDRESS REQUESTS_FILE REPLIES_FILE WINDOW SECONDS shared|tcp")
	}
	window, err := strconv.Atoi(os.Args[4])
	check(err)
	length, err := time.ParseDuration(os.Args[5] + "s")
	check(err)
	file, err := os.ReadFile(os.Args[2])
	check(err)
	var requests convdpb.RunManyRequest
	check(proto.Unmarshal(file, &requests))
	var inputs []convd.Tensor
	for _, run := range requests.Runs {
		inputs = append(inputs, convd.Tensor{Type: run.Inputs[0].Dtype, Shape: run.Inputs[0].Shape, Data: run.Inputs[0].Data})
	}
	client, err := convd.NewClient(os.Args[1], convd.WithRetries(0), convd.WithSharedMemory(os.Args[6] == "shared"))
	check(err)
	defer client.Close()
	model, err := client.Model(context.Background(), requests.Runs[0].Model.GetName())
	check(err)

	callFor(model, inputs, window, length/2)
	gaps, outputs := callFor(model, inputs, window, length)
	var replies convdpb.RunManyResponse
	for _, y := range outputs {
		response := &convdpb.RunResponse{Outputs: []*convdpb.Tensor{y.Proto()}}
		replies.Outcomes = append(replies.Outcomes, &convdpb.RunOutcome{Kind: &convdpb.RunOutcome_Response{Response: response}})
	}
	file, err = proto.Marshal(&replies)
	check(err)
	check(os.WriteFile(os.Args[3], file, 0o600))
	var total time.Duration
	for _, gap := range gaps {
		total += gap
	}
	slices.Sort(gaps)
	fmt.Println(float64(len(gaps))/total.Seconds(), gaps[len(gaps)/2].Seconds()*1e6)
}
