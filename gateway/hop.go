package gateway

import (
	"context"
	"net/http"
	"strconv"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncebox/oncebox/internal/lineage"
)

// What one Oncebox process tells another. Each of the request's headers can only
// make that request be refused, so none needs to be trusted.
const (
	// hopsHeader counts the calls before the one that sent the request.
	hopsHeader = "Oncebox-Hops"
	// retriedHeader marks a request made under a `concurrency: retry` transition.
	retriedHeader = "Oncebox-Retried"
	// doubtHeader marks a try that follows one whose outcome is unknown.
	doubtHeader = "Oncebox-In-Doubt"
	// reasonHeader repeats a problem's reason, for a reader that leaves the body alone.
	reasonHeader = "Oncebox-Reason"
)

// carry writes the trace and the chain of ctx into an outgoing request's header.
func carry(ctx context.Context, header http.Header) {
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
	call := lineage.Serving(ctx)
	if call == nil {
		return
	}
	header.Set(hopsHeader, strconv.Itoa(call.Hops))
	if call.Unrepeatable() {
		header.Set(retriedHeader, "true")
	}
}

// continued returns ctx with the trace and the chain that a request carries.
func continued(ctx context.Context, header http.Header) (context.Context, error) {
	// A span that outer middleware opened has taken the header into account.
	if header["Traceparent"] != nil && !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(header))
	}
	if header[hopsHeader] == nil {
		return ctx, nil
	}
	hops, err := strconv.ParseUint(header.Get(hopsHeader), 10, 8)
	if err != nil {
		return nil, invalid("the %s header is not a count of hops", hopsHeader)
	}
	return lineage.Serve(ctx, &lineage.Invocation{Operation: "the remote caller", Hops: int(hops), Claimed: true, Retried: header[retriedHeader] != nil}), nil
}
