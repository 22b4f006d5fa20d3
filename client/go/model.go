package convd

import (
	"context"
	"errors"
	"sync/atomic"

	"convd/convdpb"
)

// A busy server may evict a model again between its upload and its use.
const mostMisses = 8

// A Model is a model on the server. It is safe for concurrent use.
//
// One that this client uploaded always means the weights it was given: it
// keeps a copy, and uploads that again if the server has lost it.
type Model struct {
	// As they were when the handle was made.
	ID, Name        string
	Inputs, Outputs []string

	client *Client
	ref    atomic.Pointer[convdpb.ModelRef]
	source *upload // Nil for a model found by name.
}

// Tensors are a model's inputs or outputs, by name. The one input of a model
// may also go by the name "".
type Tensors = map[string]Tensor

func (c *Client) newModel(info *convdpb.Model, ref *convdpb.ModelRef, source *upload) *Model {
	model := &Model{
		ID: info.Id, Name: info.Name, Inputs: info.Graph.GetInputs(), Outputs: info.Graph.GetOutputs(),
		client: c, source: source,
	}
	model.ref.Store(ref)
	return model
}

// Run runs a model of one input and one output. The result of a layer has the
// type and the layout of x.
func (m *Model) Run(ctx context.Context, x Tensor) (Tensor, error) {
	return onlyOutput(m.start(ctx, protos(Tensors{"": x}), false)())
}

func onlyOutput(response *convdpb.RunResponse, err error) (Tensor, error) {
	if err != nil {
		return Tensor{}, err
	}
	if count := len(response.Outputs); count != 1 {
		return Tensor{}, invalid("the model has %d outputs: use RunNamed", count)
	}
	return tensorOf(response.Outputs[0]), nil
}

// RunNamed runs a model of any inputs and outputs.
func (m *Model) RunNamed(ctx context.Context, inputs Tensors) (Tensors, error) {
	response, err := m.start(ctx, protos(inputs), false)()
	if err != nil {
		return nil, err
	}
	outputs := Tensors{}
	for _, output := range response.Outputs {
		outputs[output.Name] = tensorOf(output)
	}
	return outputs, nil
}

// Explain says how the model would run on these inputs, which need no data.
func (m *Model) Explain(ctx context.Context, inputs Tensors) (*convdpb.ExplainResponse, error) {
	request := &convdpb.ExplainRequest{Inputs: protos(inputs)}
	for _, input := range request.Inputs {
		input.Data = nil
	}
	return withModel(ctx, m, func(ref *convdpb.ModelRef) (*convdpb.ExplainResponse, error) {
		request.Subject = &convdpb.ExplainRequest_Model{Model: ref}
		return m.client.api.Explain(ctx, request)
	})
}

// Profile times the model's kernels on the device, with these inputs.
func (m *Model) Profile(ctx context.Context, inputs Tensors) (*convdpb.RunReport, error) {
	response, err := m.runByGRPC(ctx, protos(inputs), &convdpb.RunOptions{Profile: true})
	return response.GetReport(), err
}

// Tune is [Model.Profile] after measuring the candidates for these shapes and
// keeping the fastest. The server does that anyway for shapes in frequent use,
// in the background.
func (m *Model) Tune(ctx context.Context, inputs Tensors) (*convdpb.RunReport, error) {
	response, err := m.runByGRPC(ctx, protos(inputs), &convdpb.RunOptions{Tune: true, Profile: true})
	return response.GetReport(), err
}

// withModel makes a call, and again after fresh uploads if the model has gone.
func withModel[T any](ctx context.Context, m *Model, call func(*convdpb.ModelRef) (*T, error)) (*T, error) {
	for misses := 1; ; misses++ {
		response, err := call(m.ref.Load())
		if !errors.Is(err, ErrNotFound) || m.source == nil || misses > mostMisses {
			return response, err
		}
		// Replicas take calls in turn: single uploads could always reach one
		// replica and the runs another.
		for range misses {
			info, err := m.client.send(ctx, "", m.source)
			if err != nil {
				return nil, err
			}
			m.ref.Store(byID(info.Id))
		}
	}
}
