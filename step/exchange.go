package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/steprun"
)

// exchange is the typed side of one Do.
type exchange[Req, Resp any] struct {
	step     *Step[Req, Resp]
	request  Req
	response Resp
	failure  error
}

func (x *exchange[Req, Resp]) Request() (_ bson.RawValue, err error) {
	defer recoverMarshaler(&err)
	return x.step.requests.Encode(&x.request)
}

func (x *exchange[Req, Resp]) Send(ctx context.Context, key string) (answer steprecord.Answer, err error) {
	response, err := x.step.send(ctx, key, x.request)
	if failure, declared := errors.AsType[*Failure](err); declared {
		return steprecord.Answer{Code: cmp.Or(failure.Code, noCode), Detail: failure.Detail}, nil
	}
	if err != nil {
		return answer, err
	}
	if answer.Value, err = x.step.responses.Encode(&response); err != nil {
		return answer, &steprun.Unkept{Cause: err}
	}
	return answer, nil
}

func (x *exchange[Req, Resp]) Accept(answer steprecord.Answer, exact bool) (err error) {
	defer recoverMarshaler(&err)
	if answer.Code != "" {
		x.failure = &Failure{Code: answer.Code, Detail: answer.Detail}
		return nil
	}
	if err := x.step.responses.Decode(answer.Value, &x.response); err != nil || exact {
		return err
	}
	// The type has changed since. It may have gained fields, but a renamed one would be replayed as zero.
	again, err := x.step.responses.Encode(&x.response)
	if err == nil && !covers(again, answer.Value) {
		err = errors.New("part of it would be lost")
	}
	return err
}

// covers reports whether a value has every member of another, at any depth.
func covers(whole, part bson.RawValue) bool {
	if part.Type != bson.TypeEmbeddedDocument && part.Type != bson.TypeArray {
		return whole.Type != 0
	}
	for name, member := range document.Members(part.Value) {
		if whole.Type != part.Type || !covers(document.Get(whole.Value, string(name)), member) {
			return false
		}
	}
	return true
}

// recoverMarshaler keeps a panic in a type's own marshaler from leaving a step half made.
func recoverMarshaler(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%w: %v", call.ErrPanic, value)
	}
}
