package gateway_test

import (
	"net/http"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/oncetest"
)

func TestARecordThatIsNoResponseFailsItsCallAndRunsNothing(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	url := serve(t, guard(t, db, signedIn())(ordering(db, func(http.ResponseWriter, *http.Request) {}))).URL
	post(t, url, "k", "").want(t, http.StatusOK, "")
	must(admin.Of(t, db).Collection("orders_inbox").UpdateOne(t.Context(), bson.M{}, bson.M{"$set": bson.M{"reply": bson.M{}}}))
	equal(t, post(t, url, "k", "").status, http.StatusInternalServerError)
	equal(t, count(t, db, "orders"), 1)
}
