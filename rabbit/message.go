package rabbit

import (
	"cmp"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/oncebox/oncebox/outbox"
)

// The headers of a message. The label is also the routing key, which a move between queues can replace.
const (
	headerLabel       = "oncebox-label"
	headerStream      = "oncebox-stream"
	headerEntry       = "oncebox-entry"
	headerVersion     = "oncebox-version"
	headerHops        = "oncebox-hops"
	headerError       = "oncebox-error"
	headerHeld        = "oncebox-held"
	headerTraceparent = "traceparent"
	headerTracestate  = "tracestate"
)

func messageOf(event outbox.Event) amqp.Publishing {
	headers := amqp.Table{headerVersion: event.Version, headerHops: int64(event.Hops)}
	for name, text := range map[string]string{
		headerLabel: event.Label, headerStream: event.Stream, headerEntry: event.Entry,
		headerTraceparent: event.Traceparent, headerTracestate: event.Tracestate,
	} {
		if text != "" {
			headers[name] = text
		}
	}
	return amqp.Publishing{
		MessageId: event.ID, Type: event.Label, AppId: event.Source, Timestamp: event.At,
		ContentType: "application/json", DeliveryMode: amqp.Persistent, Headers: headers, Body: event.Payload,
	}
}

// copyOf returns a message for another queue, with one header added.
func copyOf(message *amqp.Delivery, header, value string) amqp.Publishing {
	headers := amqp.Table{}
	maps.Copy(headers, message.Headers)
	delete(headers, headerHeld)
	delete(headers, "CC") // the broker would route the copy by it too
	headers[headerLabel], headers[header] = eventOf(message).Label, value
	return amqp.Publishing{
		MessageId: message.MessageId, Type: message.Type, AppId: message.AppId, Timestamp: message.Timestamp,
		CorrelationId: message.CorrelationId, ReplyTo: message.ReplyTo, ContentType: message.ContentType, ContentEncoding: message.ContentEncoding,
		DeliveryMode: amqp.Persistent, Headers: headers, Body: message.Body,
	}
}

// eventOf reads any producer's message: only the id, the routing key and the body are needed.
func eventOf(message *amqp.Delivery) outbox.Event {
	text := func(name string) string { value, _ := message.Headers[name].(string); return value }
	number := func(name string) int64 { value, _ := message.Headers[name].(int64); return value }
	return outbox.Event{
		ID: message.MessageId, Label: cmp.Or(text(headerLabel), message.RoutingKey), Source: message.AppId,
		Stream: text(headerStream), Entry: text(headerEntry), Version: number(headerVersion),
		Payload: message.Body, At: message.Timestamp,
		Hops: int(number(headerHops)), Traceparent: text(headerTraceparent), Tracestate: text(headerTracestate),
	}
}
