package convd

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"convd/convdpb"
)

const (
	// From this size on, requests take turns among the client's connections.
	largeBytes = 256 << 10
	// From this size on, gRPC's copies of one message cost more than a stream.
	chunkedBytes = 4 << 20
)

// start begins a run, through shared memory if it can, and returns the function
// that waits for it. With detach, the caller may change the inputs meanwhile.
func (m *Model) start(ctx context.Context, inputs []*convdpb.Tensor, detach bool) func() (*convdpb.RunResponse, error) {
	run := m.client.startLocally(ctx, &convdpb.RunRequest{Model: m.ref.Load(), Inputs: inputs})
	if run == nil {
		for _, input := range inputs {
			if detach {
				input.Shape, input.Data = slices.Clone(input.Shape), slices.Clone(input.Data)
			}
		}
		return func() (*convdpb.RunResponse, error) { return m.runByGRPC(ctx, inputs, nil) }
	}
	return func() (*convdpb.RunResponse, error) {
		select {
		case <-ctx.Done():
			run.cancel()
			return nil, fromContext(ctx, ctx.Err().Error())
		case result := <-run.result:
			if result.response != nil {
				return result.response, nil
			}
			if result.err != nil && (m.client.settings.retries == 0 || !isTransient(result.err)) {
				return nil, result.err
			}
			return m.runByGRPC(ctx, result.inputs, nil)
		}
	}
}

func (m *Model) runByGRPC(ctx context.Context, inputs []*convdpb.Tensor, options *convdpb.RunOptions) (*convdpb.RunResponse, error) {
	size := 0
	for _, input := range inputs {
		size += len(input.Data)
	}
	return withModel(ctx, m, func(ref *convdpb.ModelRef) (response *convdpb.RunResponse, err error) {
		request := &convdpb.RunRequest{Model: ref, Inputs: inputs, Options: options}
		if size < chunkedBytes {
			return m.client.apiFor(size).Run(ctx, request)
		}
		err = m.client.settings.retry(ctx, func(trailer grpc.CallOption) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			stream, err := m.client.apiFor(size).RunChunked(ctx, trailer)
			if err != nil {
				return err
			}
			// EOF means that the server has refused, and Recv says why.
			if err := sendChunks(stream, request); err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			response, err = joinChunks(stream)
			return err
		})
		return response, err
	})
}

func sendChunks(stream convdpb.ConvService_RunChunkedClient, request *convdpb.RunRequest) error {
	head := &convdpb.RunRequest{Model: request.Model, Options: request.Options}
	for _, input := range request.Inputs {
		head.Inputs = append(head.Inputs, &convdpb.Tensor{Name: input.Name, Dtype: input.Dtype, Shape: input.Shape})
	}
	if err := stream.Send(&convdpb.RunChunkedRequest{Part: &convdpb.RunChunkedRequest_Head{Head: head}}); err != nil {
		return err
	}
	for index, input := range request.Inputs {
		// With its header, such a chunk fits gRPC's pooled buffers of 1 MiB.
		for data := range slices.Chunk(input.Data, chunkBytes-64) {
			chunk := &convdpb.Chunk{Index: uint32(index), Data: data}
			if err := stream.Send(&convdpb.RunChunkedRequest{Part: &convdpb.RunChunkedRequest_Chunk{Chunk: chunk}}); err != nil {
				return err
			}
		}
	}
	return stream.CloseSend()
}

func joinChunks(stream convdpb.ConvService_RunChunkedClient) (*convdpb.RunResponse, error) {
	first, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	outputs := first.GetHead().GetOutputs()
	for _, output := range outputs {
		output.Data = make([]byte, 0, byteCount(output))
	}
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if chunk := message.GetChunk(); chunk != nil && int(chunk.Index) < len(outputs) {
			outputs[chunk.Index].Data = append(outputs[chunk.Index].Data, chunk.Data...)
		}
	}
	isCut := func(output *convdpb.Tensor) bool { return int64(len(output.Data)) != byteCount(output) }
	if len(outputs) == 0 || slices.ContainsFunc(outputs, isCut) {
		return nil, status.Error(codes.DataLoss, "the reply ended before its outputs were whole")
	}
	return first.GetHead(), nil
}
