package convd

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"convd/convdpb"
)

const chunkBytes = 1 << 20

// An upload is the first message of CreateModel, and the data of the chunks; or
// else a convolution. It shares no memory with the caller.
type upload struct {
	first       *convdpb.CreateModelRequest
	data        []byte
	convolution *convdpb.ConvolveRequest
}

// layerUpload takes the data out of layer.
func layerUpload(layer *convdpb.Layer) (*upload, error) {
	var data []byte
	fields := []string{"weights", "bias", "weight scales", "weight zero points"}
	for i, tensor := range []*convdpb.Tensor{layer.Weights, layer.Bias, layer.WeightScales, layer.WeightZeroPoints} {
		if tensor == nil {
			continue
		}
		if err := checkConstant(fields[i], tensor); err != nil {
			return nil, err
		}
		data = append(data, tensor.Data...)
		tensor.Data = nil
	}
	node := &convdpb.Node{Layer: proto.CloneOf(layer), Inputs: []string{"input"}, Output: "output"}
	graph := &convdpb.Graph{Inputs: node.Inputs, Nodes: []*convdpb.Node{node}, Outputs: []string{node.Output}}
	return &upload{first: &convdpb.CreateModelRequest{Source: &convdpb.CreateModelRequest_Graph{Graph: graph}}, data: data}, nil
}

// The server sees the data joined, so it cannot tell which tensor had too much.
func checkConstant(field string, tensor *convdpb.Tensor) error {
	if _, ok := elements[tensor.Dtype]; !ok {
		return invalid("%s is of %v, which is no type of element", field, tensor.Dtype)
	}
	if want := byteCount(tensor); int64(len(tensor.Data)) != want {
		return invalid("%s has %d bytes, but its shape %v needs %d", field, len(tensor.Data), tensor.Shape, want)
	}
	return nil
}

func (c *Client) send(ctx context.Context, name string, source *upload) (*convdpb.Model, error) {
	if source.convolution != nil {
		plan, err := c.api.Convolve(ctx, source.convolution)
		return &convdpb.Model{Id: plan.GetModelId()}, err
	}
	var response *convdpb.CreateModelResponse
	err := c.settings.retry(ctx, func(trailer grpc.CallOption) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := c.api.CreateModel(ctx, trailer)
		if err != nil {
			return err
		}
		err = stream.Send(&convdpb.CreateModelRequest{Name: name, Source: source.first.Source})
		for chunk := range slices.Chunk(source.data, chunkBytes) {
			if err != nil {
				break
			}
			err = stream.Send(&convdpb.CreateModelRequest{Chunk: chunk})
		}
		// EOF means that the server has refused, and CloseAndRecv says why.
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		response, err = stream.CloseAndRecv()
		return err
	})
	return response.GetModel(), err
}
